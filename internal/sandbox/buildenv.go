package sandbox

// The build accounts that AddBuildEnvs sets up.
const (
	BuildAccount     = "builder@" + Project + ".iam.gserviceaccount.com"
	ForkBuildAccount = "fork-builder@" + Project + ".iam.gserviceaccount.com"
)

// AddBuildEnvs gives each build account its bucket and image repository, as the
// Terraform module does.
func (w *World) AddBuildEnvs() {
	w.Google.AddBuildEnv(BuildAccount, "previewbot-"+ProjectNumber+"-builder", "previewbot-builds-builder")
	w.Google.AddBuildEnv(ForkBuildAccount, "previewbot-"+ProjectNumber+"-fork-builder", "previewbot-builds-fork-builder")
}
