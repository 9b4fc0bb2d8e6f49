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
	needs := append(accounts(Gateway), imageLookups(GatewayRepository, Gateway)...)
	for _, write := range []string{"run.ServicesClient.CreateService", "run.ServicesClient.UpdateService"} {
		needs = append(needs, []Need{
			{"run.googleapis.com", write, "iam.serviceAccounts.actAs", PreviewsProject, Gateway, accountUser},
			{"run.googleapis.com", write, downloadImages, GatewayRepository, Gateway, imageReader},
		}...)
	}
	return needs
}
