package access

// What the gateway adds to the scopes and features.
const (
	// GatewayRepository holds BOT_GATEWAY_IMAGE.
	GatewayRepository Scope = "gateway-repository"

	// Gateway is BOT_GATEWAY_IMAGE.
	Gateway Feature = "gateway"
)

// gateway has no row for invoker grants, which every installation can make.
func gateway() []Need {
	const download, reader = "artifactregistry.repositories.downloadArtifacts", "roles/artifactregistry.reader"
	needs := append(accounts(Gateway), Need{"artifactregistry.googleapis.com", "remote.Head", download, GatewayRepository, Gateway, reader})
	for _, write := range []string{"run.ServicesClient.CreateService", "run.ServicesClient.UpdateService"} {
		needs = append(needs, []Need{
			{"run.googleapis.com", write, "iam.serviceAccounts.actAs", PreviewsProject, Gateway, "roles/iam.serviceAccountUser"},
			{"run.googleapis.com", write, download, GatewayRepository, Gateway, reader},
		}...)
	}
	return needs
}
