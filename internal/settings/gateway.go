package settings

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/previewbot/previewbot/internal/gateway/grant"
	"github.com/previewbot/previewbot/internal/github"
	"github.com/previewbot/previewbot/internal/preview/plan"
)

// SignsIn reports whether people can sign in. Call it after the App's credentials have been read.
func (b *Bot) SignsIn() bool {
	c := b.Credentials()
	return c.ClientID != "" && c.ClientSecret != "" && grant.CheckOrigin(b.URL) == nil
}

// CheckGatewayCredentials returns an error if BOT_GATEWAY_IMAGE is set and the App's client id or
// secret is missing. Load makes this check too, unless the credentials are in Secret Manager.
func (b *Bot) CheckGatewayCredentials() error {
	c := b.Credentials()
	hasClient := c.ClientID != "" && c.ClientSecret != ""
	if b.GatewayImage != "" && !hasClient {
		return errors.New("BOT_GATEWAY_IMAGE needs the App's client id and secret: " +
			"set BOT_GITHUB_CLIENT_ID and BOT_GITHUB_CLIENT_SECRET, or use what `bot setup` stores")
	}
	return nil
}

// SettleSignIn returns the loaded settings for the credentials that were then read from Secret Manager. The module sets
// BOT_GATEWAY_IMAGE without seeing those credentials, so a missing client id or secret only turns sign-in off. With
// separate gateways that is an error, because the operator has asked for sign-in.
func (b *Bot) SettleSignIn(loaded plan.Settings) (plan.Settings, error) {
	err := b.CheckGatewayCredentials()
	if err == nil || b.SeparateGateways {
		return loaded, err
	}
	// The fingerprint changes when the client secret arrives, so the sweep then revisits the previews.
	off := *b
	off.GatewayImage = ""
	loaded.Gateway, loaded.Fingerprint = plan.GatewaySettings{}, off.fingerprint()
	return loaded, nil
}

func (b *Bot) loadGateway(m *mistakes) plan.GatewaySettings {
	for _, text := range []*string{&b.GatewayImage, &b.GitHubClientID, &b.GitHubClientSecret, &b.GitHubActionsIssuer} {
		*text = strings.TrimSpace(*text)
	}
	if (b.GitHubClientID == "") != (b.GitHubClientSecret == "") {
		m.add("BOT_GITHUB_CLIENT_ID", "and BOT_GITHUB_CLIENT_SECRET go together; set both or neither")
	}
	if b.GatewayImage == "" {
		return plan.GatewaySettings{}
	}
	if _, err := name.ParseReference(b.GatewayImage, name.StrictValidation); err != nil {
		m.add("BOT_GATEWAY_IMAGE", "is %q, and must be the bot's image with its registry and a tag or digest", b.GatewayImage)
	}
	if err := b.CheckGatewayCredentials(); err != nil && b.GitHubAppSecret == "" {
		*m = append(*m, err)
	}
	if b.URL == "" {
		m.add("BOT_URL", "is required with BOT_GATEWAY_IMAGE: the bot's own address, where people sign in")
	} else if err := grant.CheckOrigin(b.URL); err != nil {
		m.add("BOT_URL", "%v, for people to sign in there", err)
	}
	if b.URLTemplate != "" {
		sample := plan.Naming{URLTemplate: b.URLTemplate}.URL(plan.Subject{Repository: "acme/shop"}, "gateway")
		if err := grant.CheckOrigin(strings.TrimSuffix(sample, "/")); err != nil {
			m.add("BOT_URL_TEMPLATE", "%v, for people to sign in at its links", err)
		}
	}
	site, _ := github.SiteOf(b.GitHubAPIURL) // If the address is unusable, the sign-in code reports that.
	issuer := cmp.Or(b.GitHubActionsIssuer, site.ActionsIssuer())
	u, err := url.Parse(issuer)
	validIssuer := err == nil && grant.CheckOrigin(u.Scheme+"://"+u.Host) == nil
	if b.GitHubActionsIssuer != "" && !validIssuer {
		m.add("BOT_GITHUB_ACTIONS_ISSUER",
			"is %q, and must be an https address such as https://token.actions.githubusercontent.com/ENTERPRISE", issuer)
	}
	return plan.GatewaySettings{
		Image: b.GatewayImage, BotURL: b.URL, ActionsIssuer: issuer, AllowSeparate: b.SeparateGateways,
	}
}
