mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      email  = "account@mocked.iam.gserviceaccount.com"
      member = "serviceAccount:account@mocked.iam.gserviceaccount.com"
      name   = "projects/mocked/serviceAccounts/account@mocked.iam.gserviceaccount.com"
    }
  }
}

run "plans_with_an_unknown_image" {
  command = plan

  module {
    source = "./tests/caller"
  }
}
