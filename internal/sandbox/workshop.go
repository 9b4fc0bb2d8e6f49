package sandbox

// The build accounts that AddWorkshops sets up.
const (
	BuildAccount     = "builder@" + Project + ".iam.gserviceaccount.com"
	ForkBuildAccount = "fork-builder@" + Project + ".iam.gserviceaccount.com"
)

// AddWorkshops gives each build account its bucket and image repository, as the
// Terraform module does.
func (w *World) AddWorkshops() {
	w.Google.AddWorkshop(BuildAccount, "previewbot-"+ProjectNumber+"-builder", "previewbot-builds-builder")
	w.Google.AddWorkshop(ForkBuildAccount, "previewbot-"+ProjectNumber+"-fork-builder", "previewbot-builds-fork-builder")
}
