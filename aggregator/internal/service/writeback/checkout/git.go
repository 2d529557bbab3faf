package checkout

import (
	"context"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Top returns the top of the Git repository, which may be above the directory, or else the directory.
func (c *Checkout) Top() string {
	for dir := "."; c.Abs(dir) != "/"; dir = path.Join(dir, "..") {
		if c.Exists(path.Join(dir, ".git")) {
			return dir
		}
	}
	return "."
}

// Remotes returns the URL of each of the repository's remotes that is on a server.
func (c *Checkout) Remotes(ctx context.Context) []string {
	config := c.Abs(path.Join(c.Top(), ".git/config"))
	args := []string{"config", "--file", config} // Git refuses to look at another user's repository in any other way
	if !c.Exists(config) {
		args = []string{"-C", c.dir, "config", "--local"}
	}
	output, _ := exec.CommandContext(ctx, "git", append(args, "--get-regexp", `^remote\..*\.url$`)...).Output()
	var urls []string
	for line := range strings.Lines(string(output)) {
		if _, url, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(url, ":") && !strings.HasPrefix(url, "file:") {
			urls = append(urls, url)
		}
	}
	return urls
}

var urlSeparators = regexp.MustCompile(`[/:@]+`)

// RepositoryName is the owner and name in a Git URL, which are the same by SSH and by HTTPS.
func RepositoryName(url string) string {
	parts := urlSeparators.Split(strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git"), -1)
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "_git" }) // Azure's, by HTTPS only
	return strings.Join(parts[max(0, len(parts)-2):], "/")
}

// MayMirror says whether two Git URLs have one name on different servers.
func MayMirror(a, b string) bool {
	return path.Base(RepositoryName(a)) == path.Base(RepositoryName(b)) && host.FindStringSubmatch(a)[1] != host.FindStringSubmatch(b)[1]
}

var host = regexp.MustCompile(`^(?:[\w+]+://)?(?:[^@/]*@)?([^:/]*)`)

var userInfo = regexp.MustCompile(`://[^/@\s]+@`)

// Redact takes the names and passwords out of the URLs in a text.
func Redact(text string) string { return userInfo.ReplaceAllString(text, "://") }
