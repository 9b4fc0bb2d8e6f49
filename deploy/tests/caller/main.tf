# A caller that pushes the image in the same apply, so that the plan does not know its name.

resource "terraform_data" "push" {
  input = "us-central1-docker.pkg.dev/acme-bot/previewbot/bot:v1"
}

module "previewbot" {
  source = "../.."

  project  = "acme-previews"
  region   = "us-central1"
  owners   = ["acme"]
  image    = terraform_data.push.output
  database = {}
}
