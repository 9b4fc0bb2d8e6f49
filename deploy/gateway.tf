# Sign-in to previews. The guard is a program in the bot's own image, and runs inside each
# private preview, so it needs only the grants on that image in images.tf. The role for
# separate gateways' accounts is in previews.tf.

locals {
  # With sign-in, the bot refuses to start unless both of these hold.
  links_are_origins = can(regex("^(https://[^/?#]+/?)?$", trimspace(lookup(var.settings, "BOT_URL_TEMPLATE", ""))))
  image_is_complete = can(regex("^[^/]+[.:][^/]+/.+:.+$", var.image))

  sign_in = var.gateway ? true : var.sign_in != null ? var.sign_in : local.links_are_origins && local.image_is_complete

  gateway_environment = merge(
    local.sign_in ? { BOT_GATEWAY_IMAGE = var.image } : {},
    var.gateway ? { BOT_SEPARATE_GATEWAYS = "true" } : {},
  )

  # Empty for an image outside Artifact Registry, which must then be public.
  gateway_repositories = local.sign_in ? regexall("^[-a-z0-9]+-docker\\.pkg\\.dev/[^/]+/[^/]+", var.image) : []
}
