# The App's credentials, which `bot setup` adds and Terraform never sees, and
# the policy, which is a secret only because Cloud Run can mount one as a file.

locals {
  secrets_apis = ["secretmanager"]
  has_policy   = var.policy_file != null
  app_secret   = "projects/${local.bot_project}/secrets/${google_secret_manager_secret.app.secret_id}"

  # The bot checks the policy. One that cannot be read has no rules here.
  policy_rules = try(concat(yamldecode(trimprefix(file(var.policy_file), "\uFEFF")).rules), [])

  secrets_environment = {
    BOT_GITHUB_APP_SECRET = var.app_secret_version == null ? local.app_secret : "${local.app_secret}/versions/${var.app_secret_version}"
  }
}

resource "google_secret_manager_secret" "app" {
  project   = local.bot_project
  secret_id = "${var.name}-github-app"

  replication {
    user_managed {
      replicas {
        location = var.region
      }
    }
  }

  lifecycle {
    # A secret cannot move, so another region would destroy the App's key.
    ignore_changes = [replication]
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_iam_member" "app" {
  project   = local.bot_project
  secret_id = google_secret_manager_secret.app.secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.bot.member
}

resource "google_secret_manager_secret" "policy" {
  project   = local.bot_project
  secret_id = "${var.name}-policy"

  replication {
    user_managed {
      replicas {
        location = var.region
      }
    }
  }

  lifecycle {
    ignore_changes = [replication]
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_version" "policy" {
  count = local.has_policy ? 1 : 0

  secret = google_secret_manager_secret.policy.id
  # An empty file is a valid policy, but not a valid secret.
  secret_data = coalesce(file(var.policy_file), "\n")

  lifecycle {
    # The serving revision needs its version until the next one is ready.
    create_before_destroy = true
  }
}

resource "google_secret_manager_secret_iam_member" "policy" {
  project   = local.bot_project
  secret_id = google_secret_manager_secret.policy.secret_id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.bot.member
}
