package podgroup

import (
	"regexp"
	"strings"
)

// longestName leaves room in the name of a Recommendation.
const longestName = 160

var (
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	// An ID is a UUID, a date or a long number with the time or count after it, or a hash.
	id = regexp.MustCompile(`(?i)\b([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4,}([-.t:]\d+)*z?|[0-9a-f]*\d[0-9a-f]{6,}|[0-9a-f]{6,}\d[0-9a-f]*)\b`)
	// Kubernetes makes up five of these characters for generateName. A number is a revision.
	suffix = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz2456789]{5}|-\d+)?(-\d+)?-*$`)
)

// Clean turns text into a name that any object may have.
func Clean(text string) string {
	var parts []string
	for part := range strings.SplitSeq(strings.ToLower(text), ".") {
		if part = strings.Trim(notInName.ReplaceAllString(part, "-"), "-"); part != "" {
			parts = append(parts, part)
		}
	}
	name := strings.Join(parts, ".")
	return strings.TrimRight(name[:min(len(name), longestName)], "-.")
}

func withoutIDs(value string) string {
	return id.ReplaceAllString(strings.ReplaceAll(value, "_", "-"), "")
}

func withoutSuffix(name string) string { return suffix.ReplaceAllString(name, "") }
