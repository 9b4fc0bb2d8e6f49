package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// postToBot sends a form to one of the bot's paths. A status that is not among answers is an error.
func (g *Gateway) postToBot(ctx context.Context, path string, form url.Values, answers ...int) (status int, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.options.Bot+path, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := g.client.Do(request)
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	if !slices.Contains(answers, response.StatusCode) {
		return 0, fmt.Errorf("the bot answered %s with %d", path, response.StatusCode)
	}
	return response.StatusCode, nil
}
