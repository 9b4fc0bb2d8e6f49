# The gateway is the bot's own image, run in the previews' project. Its accounts
# are in previews.tf, and the grants on its image in images.tf.

locals {
  gateway_environment = var.gateway ? { BOT_GATEWAY_IMAGE = var.image } : {}

  # Empty for an image outside Artifact Registry, which must then be public.
  gateway_repositories = var.gateway ? regexall("^[-a-z0-9]+-docker\\.pkg\\.dev/[^/]+/[^/]+", var.image) : []
}
