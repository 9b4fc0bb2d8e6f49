package static

import (
	"strings"

	"github.com/previewbot/previewbot/internal/spec"
)

// ServerImage serves every static site.
const ServerImage = "docker.io/library/nginx:1.28-alpine"

// Context is the top folder of a build's context.
type Context interface {
	// Has reports whether the folder has a file, a link or a folder of that name.
	Has(name string) bool
	// Read returns at most limit bytes from the start of a file, or "" if there is no such file.
	Read(name string, limit int64) (string, error)
}

const (
	workFolder = "/site"
	siteFolder = "/previewbot-site"
)

// collectOutput copies the output folder, $0, to where the last stage finds it.
const collectOutput = `if [ ! -d "./$0" ] || [ -z "$(ls -A "./$0")" ]; then ` +
	`echo "The command left no files in the output folder $0. Set static.output to the folder that it writes."; ` +
	`echo "The context now has:" $(ls -p); exit 1; fi; ` +
	`cp -R "./$0/." ` + siteFolder + ` && chmod -R a+rX ` + siteFolder

const requireIndex = `[ -f "./$0/index.html" ] || { echo "static.spa needs the file $0/index.html."; exit 1; }`

// Site returns the Dockerfile of a build that has Static. With no command, the context must hold just the
// files to serve.
func Site(build spec.Build, context Context) (string, error) {
	var d dockerfile
	site := build.Static
	if site.Command == "" {
		d.from(ServerImage, "")
		d.configureServer(site.SPA)
		d.copy(".", siteFolder)
		return d.result()
	}
	if site.Image != "" {
		d.beginBuild(site.Image)
		d.copy(".", "./")
	} else if err := d.prepareNode(context); err != nil {
		return "", err
	}
	// The variables come after the install. They differ between pull requests, which would otherwise share no
	// layer, and NODE_ENV=production would leave out the tools that build the site.
	for _, variable := range build.Args {
		d.arg(variable.Name)
	}
	d.run(site.Command)
	d.run(collectOutput, site.Output)
	if site.SPA {
		d.run(requireIndex, site.Output)
	}
	d.from(ServerImage, "")
	d.configureServer(site.SPA)
	d.line("COPY --from=build " + siteFolder + " " + siteFolder)
	return d.result()
}

func (d *dockerfile) beginBuild(image string) {
	d.from(image, " AS build")
	d.line("USER 0") // COPY gives the files to root, and the command writes among them.
	d.line("WORKDIR " + workFolder)
}

// IsServed reports whether a site may serve a path. The server refuses the same paths.
func IsServed(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(name, ".") && name != ".well-known" {
			return false
		}
	}
	return true
}

// serverConfig leaves out the access log, because Cloud Run logs each request. A folder's page is served under a
// trailing slash, so that the page's relative links work. no-cache makes a browser show each push.
const serverConfig = `daemon off;
pid /tmp/nginx.pid;
error_log stderr warn;
events {}
http {
  include /etc/nginx/mime.types;
  types { text/javascript mjs; application/manifest+json webmanifest; }
  default_type application/octet-stream;
  charset utf-8;
  access_log off;
  log_not_found off;
  server_tokens off;
  gzip on;
  gzip_vary on;
  gzip_proxied any;
  gzip_types text/css text/javascript application/javascript application/json image/svg+xml;
  server {
    listen @PORT@;
    root ` + siteFolder + `;
    absolute_redirect off;
    add_header Cache-Control no-cache always;
    error_page 404 /404.html;
    location = /404.html { try_files $uri =404; }
    location ~ /\.(?!well-known(/|$)) { return 404; }
    location ~ ^(.*)/$ { try_files $1/index.html $1.html @FALLBACK@; }
    location / { try_files $uri $uri.html $uri/ @FALLBACK@; }
  }
}
`

const (
	configFile  = "/previewbot-nginx.conf"
	startServer = `sed "s/@PORT@/${PORT:-8080}/" ` + configFile + ` > /tmp/nginx.conf && exec nginx -c /tmp/nginx.conf`
)

func (d *dockerfile) configureServer(spa bool) {
	fallback := "=404"
	if spa {
		fallback = "/index.html =404"
	}
	d.run(`printf %s "$0" > `+configFile, strings.ReplaceAll(serverConfig, "@FALLBACK@", fallback))
	d.list("CMD", "/bin/sh", "-c", startServer)
}
