package main

import (
	"fmt"

	"github.com/previewbot/previewbot/internal/operator"
)

// version is set only by the linker, with -X main.version=V.
var version string

type versionCmd struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func (c *versionCmd) Run() error {
	if c.JSON {
		return operator.WriteJSON(stdout(), operator.VersionOf(version))
	}
	_, err := fmt.Println(operator.VersionOf(version))
	return err
}
