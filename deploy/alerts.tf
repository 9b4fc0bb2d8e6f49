# Alerts on the bot's own log. docs/operations.md has an entry for each.

locals {
  alerts      = var.alerts ? 1 : 0
  alerts_apis = var.alerts ? ["logging", "monitoring"] : []

  # A preview can log any text, so the service is part of every filter.
  bot_log = "resource.type=\"cloud_run_revision\" AND resource.labels.service_name=\"${var.name}\" AND resource.labels.location=\"${var.region}\""

  quiet_minutes = max(30, 3 * var.sweep_minutes)
}

resource "google_monitoring_alert_policy" "teardown" {
  count = local.alerts

  project               = local.bot_project
  display_name          = "${var.name}: a teardown is stuck"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = var.notification_channels

  conditions {
    display_name = "A sweep found a stuck teardown"

    condition_matched_log {
      filter = "${local.bot_log} AND jsonPayload.message=\"teardown is stuck\""
    }
  }

  # Each sweep logs it again.
  alert_strategy {
    auto_close = "${local.quiet_minutes * 60}s"

    notification_rate_limit {
      period = "3600s"
    }
  }

  documentation {
    content = "A preview that should be gone is not. Run `bot list`, and see Previewbot's docs/operations.md#a-teardown-is-stuck"
  }

  depends_on = [google_project_service.api]
}

resource "google_logging_metric" "sweeps" {
  count = local.alerts

  project = local.bot_project
  name    = "${var.name}-sweeps"
  filter  = "${local.bot_log} AND jsonPayload.message=\"sweep finished\""

  depends_on = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "sweep" {
  count = local.alerts

  project               = local.bot_project
  display_name          = "${var.name}: the sweep has not run"
  combiner              = "OR"
  severity              = "ERROR"
  notification_channels = var.notification_channels

  conditions {
    display_name = "No sweep in ${local.quiet_minutes} minutes"

    # A counter with no entries may read as zero or as missing.
    condition_threshold {
      filter                  = "resource.type=\"cloud_run_revision\" AND metric.type=\"logging.googleapis.com/user/${google_logging_metric.sweeps[0].name}\""
      comparison              = "COMPARISON_LT"
      threshold_value         = 1
      duration                = "300s"
      evaluation_missing_data = "EVALUATION_MISSING_DATA_ACTIVE"

      # Summed, since each revision has a series that ends when it is replaced.
      aggregations {
        alignment_period     = "${local.quiet_minutes * 60}s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }
    }
  }

  documentation {
    content = "Lost events are not being repaired. Run `bot doctor`, and see Previewbot's docs/operations.md#the-sweep-has-not-run"
  }
}

resource "google_logging_metric" "refusals" {
  count = local.alerts

  project = local.bot_project
  name    = "${var.name}-refused-webhooks"
  # GitHub always sends a delivery's id, and scanners do not.
  filter = "${local.bot_log} AND jsonPayload.message=\"webhook refused\" AND jsonPayload.delivery!=\"\""

  label_extractors = { status = "EXTRACT(jsonPayload.status)" }

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "INT64"

    labels {
      key        = "status"
      value_type = "INT64"
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "webhooks" {
  count = local.alerts

  project               = local.bot_project
  display_name          = "${var.name}: webhooks are refused"
  combiner              = "OR"
  severity              = "WARNING"
  notification_channels = var.notification_channels

  # Anyone can cause a 4xx. Only a signed event gets as far as a 5xx.
  dynamic "conditions" {
    for_each = [
      { name = "Five refusals in 30 minutes", status = "< 500", above = 4 },
      { name = "A signed event was not stored", status = ">= 500", above = 0 },
    ]

    content {
      display_name = conditions.value.name

      condition_threshold {
        filter          = "resource.type=\"cloud_run_revision\" AND metric.type=\"logging.googleapis.com/user/${google_logging_metric.refusals[0].name}\" AND metric.labels.status ${conditions.value.status}"
        comparison      = "COMPARISON_GT"
        threshold_value = conditions.value.above
        duration        = "0s"

        aggregations {
          alignment_period     = "1800s"
          per_series_aligner   = "ALIGN_SUM"
          cross_series_reducer = "REDUCE_SUM"
        }
      }
    }
  }

  alert_strategy {
    auto_close = "3600s"
  }

  documentation {
    content = "Previews now wait for the sweep, and commands wait for it too. Run `bot doctor`, and see Previewbot's docs/operations.md#webhooks-are-refused"
  }
}
