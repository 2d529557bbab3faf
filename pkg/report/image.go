package report

import (
	"hash/fnv"
	"strings"
)

// RepositoryHash names the program in an image, and is never zero. It leaves out the tag and the digest, since many
// teams ship daily, and the registry, since a mirror serves the same program.
func RepositoryHash(image string) uint32 {
	name, _, _ := strings.Cut(image, "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name = name[:colon]
	}
	if host, path, found := strings.Cut(name, "/"); found && (strings.ContainsAny(host, ".:") || host == "localhost") {
		name = path
	}
	hash := fnv.New32a()
	hash.Write([]byte(strings.TrimPrefix(name, "library/")))
	return max(hash.Sum32(), 1)
}
