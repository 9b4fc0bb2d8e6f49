# Scale to zero: Cloud Tasks wakes the passes, and Cloud Scheduler the sweep.

locals {
  queues           = var.always_on ? 0 : 1
  queue_apis       = var.always_on ? [] : ["cloudscheduler", "cloudtasks"]
  queue_region     = coalesce(var.queue_region, var.region)
  request_seconds  = 900
  concurrent_tasks = 200

  queue_environment = var.always_on ? {} : {
    BOT_QUEUE                 = "projects/${local.bot_project}/locations/${local.queue_region}/queues/${google_cloud_tasks_queue.passes[0].name}"
    BOT_QUEUE_SERVICE_ACCOUNT = google_service_account.queue[0].email
  }
}

# It has no role. The bot accepts tasks only with a token that names it.
resource "google_service_account" "queue" {
  count = local.queues

  project      = local.bot_project
  account_id   = "${var.name}-queue"
  display_name = "Whose tokens Previewbot's tasks and sweeps carry"

  depends_on = [google_project_service.api]
}

# The queue has a suffix of its own, since always_on deletes it too.
resource "terraform_data" "queue" {
  count = local.queues

  triggers_replace = [local.bot_project, local.queue_region, var.name]
}

resource "google_cloud_tasks_queue" "passes" {
  count = local.queues

  project  = local.bot_project
  location = local.queue_region
  name     = "${var.name}-${substr(terraform_data.queue[0].id, 0, 8)}"

  rate_limits {
    max_concurrent_dispatches = local.concurrent_tasks
  }

  # The sweep finds whatever a task that is given up would have done.
  retry_config {
    max_attempts = 10
    min_backoff  = "1s"
    max_backoff  = "60s"
  }

  depends_on = [google_project_service.api]
}

resource "google_cloud_tasks_queue_iam_member" "bot" {
  count = local.queues

  project  = local.bot_project
  location = local.queue_region
  name     = google_cloud_tasks_queue.passes[0].name
  role     = "roles/cloudtasks.enqueuer"
  member   = google_service_account.bot.member
}

resource "google_service_account_iam_member" "queue" {
  count = local.queues

  service_account_id = google_service_account.queue[0].name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.bot.member
}

resource "google_cloud_scheduler_job" "sweep" {
  count = local.queues

  project          = local.bot_project
  region           = local.queue_region
  name             = "${var.name}-sweep"
  schedule         = var.sweep_minutes == 60 ? "0 * * * *" : "*/${var.sweep_minutes} * * * *"
  attempt_deadline = "${local.request_seconds}s"

  http_target {
    http_method = "POST"
    uri         = "${local.url}/tasks/sweep"

    oidc_token {
      service_account_email = google_service_account.queue[0].email
      audience              = local.url
    }
  }

  depends_on = [google_cloud_run_v2_service.bot]
}
