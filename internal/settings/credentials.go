package settings

// Credentials are the App's, as `bot setup` stores them in Secret Manager or a
// private file. The JSON form is stored, and so must stay readable.
type Credentials struct {
	AppID         int64  `json:"app_id"`
	Slug          string `json:"slug,omitempty"`
	PrivateKey    string `json:"private_key"`
	WebhookSecret string `json:"webhook_secret"`
	// PreviousWebhookSecret is also accepted, so that rotating loses no event.
	PreviousWebhookSecret string `json:"previous_webhook_secret,omitempty"`
	ClientID              string `json:"client_id,omitempty"`
	ClientSecret          string `json:"client_secret,omitempty"`
}
