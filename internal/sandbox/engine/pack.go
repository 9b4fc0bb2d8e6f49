package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// Pack builds an image with buildpacks, and returns the image's id. It needs pack on PATH. It uses builder
// unless project.toml names another builder. Builds with the same cache key share cache volumes. Like the
// layer cache, these volumes remain after the Engine is closed.
func (e *Engine) Pack(ctx context.Context, b Build, builder, cacheKey string) (string, error) {
	pack, err := exec.LookPath("pack")
	if err != nil {
		return "", errors.New("there is no Dockerfile, so this build needs buildpacks, and `pack` is not on PATH; " +
			"install it from https://buildpacks.io, or add a Dockerfile")
	}
	home := "PACK_HOME=" + filepath.Join(b.Dir, "pack-home") // Do not change the user's own settings.
	prepare := e.program(ctx, pack, "config", "default-builder", builder)
	prepare.Env = append(prepare.Env, home)
	if err := e.stream(prepare, b.Log); err != nil {
		return "", fmt.Errorf("pack could not choose the builder %s: %w", builder, err)
	}

	tag := "localhost/" + e.newName()
	cmd := e.program(ctx, pack, slices.Concat([]string{"build", tag, "--path=" + b.Context}, b.Flags)...)
	cmd.Env = append(cmd.Env, home)
	sum := sha256.Sum256([]byte(cacheKey))
	for _, kind := range []string{"build", "launch"} {
		volume := fmt.Sprintf("pack-cache-%x.%s", sum[:8], kind)
		cmd.Args = append(cmd.Args, "--cache=type="+kind+";format=volume;name="+volume)
	}
	for name, value := range b.Secrets {
		if engineVariable.MatchString(name + "=") {
			return "", fmt.Errorf("pack itself reads %s; give the build's secret another name", name)
		}
		cmd.Args = append(cmd.Args, "--env="+name)
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return e.runBuild(ctx, cmd, b, tag)
}
