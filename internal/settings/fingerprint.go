package settings

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// fingerprint returns a hash of the policy and of the settings that affect existing previews. The hash
// is stored, so the same settings must give the same hash in every release.
func (b *Bot) fingerprint() string {
	policy, _ := ReadConfig(b.Policy) // Load reports a policy that cannot be read.
	if b.GatewayImage != "" {
		// Hash only the fact that there is a gateway. If the image were hashed, each upgrade of the bot would
		// redeploy every preview.
		policy = append(policy, "\x00gateway"...)
	}
	if b.SeparateGateways {
		policy = append(policy, "\x00separate-gateways"...)
	}
	if b.BuildRegion != "" {
		// Hash the region only if it is set, so that a fingerprint stored without this setting still matches.
		policy = append(policy, "\x00build-region="+b.BuildRegion...)
	}
	sum := sha256.Sum256(fmt.Appendf(policy, "%q", []string{
		strings.Join(b.Owners, ","), b.Project, b.Region, b.RuntimeServiceAccount, b.ForkServiceAccount,
		b.BuildServiceAccount, b.URLTemplate, b.URL,
	}))
	return hex.EncodeToString(sum[:8])
}

// identity returns a hash of the fingerprint and of the other settings that identify a server. A
// change to one of those other settings does not need a pass over the previews.
func (b *Bot) identity() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{
		b.fingerprint(), b.NameTemplate, b.GatewayImage, b.GitHubActionsIssuer, b.GitHubAPIURL,
	}))
	return hex.EncodeToString(sum[:8])
}
