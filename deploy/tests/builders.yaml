rules:
  - repositories: [acme/shop]
    build_account: shop-builds@acme-previews.iam.gserviceaccount.com
    fork_build_account: fork-builds@acme-previews.iam.gserviceaccount.com
  - repositories: [acme/*]
