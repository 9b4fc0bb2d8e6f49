package spec

// GatewayRole stands in for a service's name in the marks of a preview's gateway
// and of its account. No name in a config can start so.
const GatewayRole = "_gateway"

// GatewayVariable is the environment variable that holds a Gateway as JSON.
const GatewayVariable = "BOT_GATEWAY"

// GatewayCheckPath answers 204, with no sign-in, once a gateway may call each of
// its private services, and 503 until then.
const GatewayCheckPath = "/_previewbot/check"

// Gateway is all that a preview's gateway is told. None of it is secret. A
// running gateway may be older or newer than the bot, so fields are only added.
type Gateway struct {
	// Origin is the gateway's own link, and the audience of its grants.
	Origin string `json:"origin"`
	// Bot is the bot's address, where people sign in and public keys are.
	Bot     string `json:"bot"`
	Repo    int64  `json:"repo"`
	Number  int    `json:"number"`
	PullURL string `json:"pullURL"`
	// Public means that nobody is asked to sign in.
	Public bool `json:"public,omitempty"`
	// ActionsIssuer is the issuer of GitHub Actions' OIDC tokens.
	ActionsIssuer string `json:"actionsIssuer,omitempty"`
	// Routes have the longest prefix first.
	Routes []Route `json:"routes"`
}

// Route sends the paths under a prefix, unchanged, to one address.
type Route struct {
	Prefix string `json:"prefix"`
	URL    string `json:"url"`
	// Private means that the address is a Cloud Run service that wants the
	// gateway's ID token. No other address is sent one.
	Private bool `json:"private,omitempty"`
}
