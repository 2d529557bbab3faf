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

// Remotes returns the RepositoryName of each of the repository's remotes that is on a server.
func (c *Checkout) Remotes(ctx context.Context) []string {
	config := c.Abs(path.Join(c.Top(), ".git/config"))
	args := []string{"config", "--file", config} // Git refuses to look at another user's repository in any other way
	if !c.Exists(config) {
		args = []string{"-C", c.dir, "config", "--local"}
	}
	output, _ := exec.CommandContext(ctx, "git", append(args, "--get-regexp", `^remote\..*\.url$`)...).Output()
	var names []string
	for line := range strings.Lines(string(output)) {
		if _, url, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Contains(url, ":") && !strings.HasPrefix(url, "file:") {
			names = append(names, RepositoryName(url))
		}
	}
	return names
}

var urlSeparators = regexp.MustCompile(`[/:@]+`)

// RepositoryName is the owner and name in a Git URL, which are the same by SSH and by HTTPS.
func RepositoryName(url string) string {
	parts := urlSeparators.Split(strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git"), -1)
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "_git" }) // Azure's, by HTTPS only
	return strings.Join(parts[max(0, len(parts)-2):], "/")
}

var userInfo = regexp.MustCompile(`://[^/@\s]+@`)

// Redact takes the names and passwords out of the URLs in a text.
func Redact(text string) string { return userInfo.ReplaceAllString(text, "://") }
