package tools

// The commits of the oldest release that users upgrade from, 0.1.0, and of the latest, 0.2.0.
const FirstRelease, LastRelease = "3701134", "2d89403"

// Release returns a checkout of a commit from the project's history, with its programs built in bin.
func Release(commit string) (string, error) {
	return Cached("release-"+commit, func(dir string) error {
		const script = `mkdir -p "$3" && git -C "$1" archive "$2" | tar -xC "$3" && make -C "$3" build COMMIT="$2" RACE=`
		return Run("bash", "-euo", "pipefail", "-c", script, "-", Repo(), commit, dir)
	})
}
