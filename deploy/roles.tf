# What the bot may do across a project: one custom role for each feature, with
# exactly the permissions in internal/access. A grant on a single resource is
# beside that resource.

locals {
  roles = merge(local.previews_roles, local.ledger_roles, local.builds_roles, local.hooks_roles, local.own_secrets_roles)

  role_names = {
    for name, role in google_project_iam_custom_role.bot : name => "projects/${role.project}/roles/${role.role_id}"
  }
}

# A role exists also while its feature is off, since deleting it would block its
# name for when the feature comes back.
resource "google_project_iam_custom_role" "bot" {
  for_each = local.roles

  project     = each.value.project
  role_id     = replace("${var.name}_${each.key}_${local.suffix}", "-", "_")
  title       = "${var.name}: ${each.key}"
  permissions = each.value.permissions

  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "bot" {
  for_each = { for name, role in local.roles : name => role if role.enabled }

  project = each.value.project
  role    = local.role_names[each.key]
  member  = google_service_account.bot.member

  dynamic "condition" {
    for_each = contains(keys(each.value), "condition") ? [each.value.condition] : []

    content {
      title      = "${var.name}: ${each.key}"
      expression = condition.value
    }
  }
}
