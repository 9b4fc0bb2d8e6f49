# The previews' project: what previews run as, and what the bot may do there.

locals {
  previews_apis = concat(["cloudresourcemanager", "iam", "logging", "run", "secretmanager", "serviceusage"], var.iap ? ["iap"] : [])

  # What previews of branches run as. The fork account must not get their grants, even if it is listed.
  runtime_members = merge({ runtime = google_service_account.runtime.member }, {
    for email in var.policy_accounts : email => "serviceAccount:${email}"
    if !contains([for id in ["runtime", "fork"] : "${var.name}-${id}@${var.project}.iam.gserviceaccount.com"], email)
  })

  previews_roles = {
    services = {
      enabled = true
      project = var.project
      permissions = [
        "resourcemanager.projects.get",
        "run.operations.get",
        "run.revisions.get",
        "run.services.create",
        "run.services.delete",
        "run.services.get",
        "run.services.getIamPolicy",
        "run.services.list",
        "run.services.setIamPolicy",
        "run.services.update",
      ]
    }
    logs = {
      enabled     = var.read_logs
      project     = var.project
      permissions = ["logging.logEntries.list"]
    }
    iap = {
      enabled     = var.iap
      project     = var.project
      permissions = ["iap.webServices.getIamPolicy", "iap.webServices.setIamPolicy"]
    }
    accounts = {
      enabled = var.per_preview_identity || var.gateway
      project = var.project
      permissions = [
        "iam.serviceAccounts.actAs",
        "iam.serviceAccounts.create",
        "iam.serviceAccounts.delete",
        "iam.serviceAccounts.get",
        "iam.serviceAccounts.list",
      ]
    }
    identity = {
      enabled     = var.per_preview_identity
      project     = var.project
      permissions = ["secretmanager.secrets.getIamPolicy", "secretmanager.secrets.list", "secretmanager.secrets.setIamPolicy"]
    }
  }
}

# A container needs no role to run or to log. These accounts' only grants are in ownsecrets.tf and databases.tf.
resource "google_service_account" "runtime" {
  project      = var.project
  account_id   = "${var.name}-runtime"
  display_name = "What previews run as"

  depends_on = [google_project_service.api]
}

resource "google_service_account" "fork" {
  project      = var.project
  account_id   = "${var.name}-fork"
  display_name = "What previews of approved forks run as. Grant it nothing"

  depends_on = [google_project_service.api]
}

resource "google_service_account_iam_member" "previews" {
  for_each = merge(
    { runtime = google_service_account.runtime.name, fork = google_service_account.fork.name },
    { for email in var.policy_accounts : email => "projects/${split(".", split("@", email)[1])[0]}/serviceAccounts/${email}" },
  )

  service_account_id = each.value
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.bot.member
}
