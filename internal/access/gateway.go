package access

// What sign-in to previews adds to the scopes and features.
const (
	// GatewayRepository holds BOT_GATEWAY_IMAGE.
	GatewayRepository Scope = "gateway-repository"

	// SignIn is BOT_GATEWAY_IMAGE.
	SignIn Feature = "sign-in"
	// SeparateGateways is BOT_SEPARATE_GATEWAYS.
	SeparateGateways Feature = "separate-gateways"
)

// gateway has no row for invoker grants, which every installation can make. A guard runs as its service's account, so
// only a separate gateway needs permissions on accounts.
func gateway() []Need {
	needs := append(accounts(SeparateGateways), imageLookups(GatewayRepository, SignIn)...)
	for _, write := range []string{"run.ServicesClient.CreateService", "run.ServicesClient.UpdateService"} {
		needs = append(needs, []Need{
			{"run.googleapis.com", write, "iam.serviceAccounts.actAs", PreviewsProject, SeparateGateways, accountUser},
			{"run.googleapis.com", write, downloadImages, GatewayRepository, SignIn, imageReader},
		}...)
	}
	return needs
}
