package workload

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// IsName says whether text could name a group, kind, namespace, workload, pod or container, and so is safe in a key
// or a URL. It runs for every container of every report, which the API machinery's regular expressions are too slow for.
func IsName(text string) bool {
	return text != "" && text[0] != '.' && len(text) <= validation.DNS1123SubdomainMaxLength &&
		!strings.ContainsFunc(text, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && r != '-' && r != '.'
		})
}

// Shorten cuts a name so that it still ends as a name or a label's value must.
func Shorten(name string, most int) string {
	return strings.TrimRight(name[:min(len(name), most)], "-.")
}

// UniqueName makes a name for an object that stands for another. A hash of key keeps apart long names that begin alike.
func UniqueName(prefix, name, key string) string {
	hash := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s%s-%x", prefix, Shorten(name, 200), hash[:4])
}
