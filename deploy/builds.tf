# A build's steps can use its account's token, so each account has a bucket and
# an image repository of its own. The bot derives their names from the account's.

locals {
  default_builder = "${var.name}-build"
  build_accounts  = setunion(var.build_accounts, var.builds ? [local.default_builder] : [])
  has_builds      = length(local.build_accounts) > 0
  builds_apis     = local.has_builds ? ["cloudbuild", "storage"] : []

  builds_environment = merge(
    var.builds ? { BOT_BUILD_SERVICE_ACCOUNT = google_service_account.build[local.default_builder].email } : {},
    var.build_region == null ? {} : { BOT_BUILD_REGION = var.build_region },
  )

  builds_roles = {
    builds = {
      enabled     = local.has_builds
      project     = var.project
      permissions = ["cloudbuild.builds.create", "cloudbuild.builds.get", "cloudbuild.builds.list", "cloudbuild.builds.update"]
    }
    # These two are granted below, and never on the project.
    sources = {
      enabled     = false
      project     = var.project
      permissions = ["storage.objects.create", "storage.objects.delete", "storage.objects.get", "storage.objects.list"]
    }
    packages = {
      enabled     = false
      project     = var.project
      permissions = ["artifactregistry.packages.delete", "artifactregistry.packages.list", "artifactregistry.repositories.downloadArtifacts"]
    }
  }
}

resource "google_service_account" "build" {
  for_each = local.build_accounts

  project      = var.project
  account_id   = each.key
  display_name = "What builds of previews run as"

  depends_on = [google_project_service.api]
}

resource "google_service_account_iam_member" "build" {
  for_each = local.build_accounts

  service_account_id = google_service_account.build[each.key].name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.bot.member
}

resource "google_project_iam_member" "build_logs" {
  for_each = local.build_accounts

  project = var.project
  role    = "roles/logging.logWriter"
  member  = google_service_account.build[each.key].member
}

resource "google_storage_bucket" "sources" {
  for_each = local.build_accounts

  project                     = var.project
  name                        = "previewbot-${data.google_project.previews.number}-${each.key}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  # Otherwise each deleted source is billed for another week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  # For whatever the bot fails to delete. A source is needed only until its build starts.
  lifecycle_rule {
    action {
      type = "Delete"
    }

    condition {
      age = 7
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_iam_member" "bot" {
  for_each = local.build_accounts

  bucket = google_storage_bucket.sources[each.key].name
  role   = local.role_names.sources
  member = google_service_account.bot.member
}

resource "google_storage_bucket_iam_member" "build" {
  for_each = local.build_accounts

  bucket = google_storage_bucket.sources[each.key].name
  role   = "roles/storage.objectViewer"
  member = google_service_account.build[each.key].member
}

resource "google_artifact_registry_repository" "builds" {
  for_each = local.build_accounts

  project       = var.project
  location      = var.region
  repository_id = "previewbot-builds-${each.key}"
  format        = "DOCKER"

  cleanup_policy_dry_run = false

  cleanup_policies {
    id     = "old"
    action = "DELETE"

    condition {
      older_than = "${var.image_days * 86400}s"
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_artifact_registry_repository_iam_member" "builds_bot" {
  for_each = local.build_accounts

  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.builds[each.key].repository_id
  role       = local.role_names.packages
  member     = google_service_account.bot.member
}

resource "google_artifact_registry_repository_iam_member" "build" {
  for_each = local.build_accounts

  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.builds[each.key].repository_id
  role       = "roles/artifactregistry.writer"
  member     = google_service_account.build[each.key].member
}
