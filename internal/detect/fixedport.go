package detect

// ExposedPort returns the only port that a stage of a Dockerfile exposes. It returns 0 if the stage has
// no such port, shows a sign of following $PORT or of listening elsewhere, or cannot be read. name is a
// path from root, and an empty target means the last stage.
func ExposedPort(root, name, target string) int {
	repo, err := openRepository(root)
	if err != nil {
		return 0
	}
	defer repo.close()
	d, err := readDockerfile(repo, name, target)
	if err != nil || d.followsPort || len(d.exposed) != 1 || d.exposed[0] != d.port {
		return 0
	}
	return d.port
}
