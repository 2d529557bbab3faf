package tools

// FirstRelease is the commit of the oldest release that users upgrade from.
const FirstRelease = "3701134"

// Release returns a checkout of a commit from the project's history, with its programs built in bin.
func Release(commit string) (string, error) {
	return Cached("release-"+commit, func(dir string) error {
		const script = `mkdir -p "$3" && git -C "$1" archive "$2" | tar -xC "$3" && make -C "$3" build COMMIT="$2" RACE=`
		return Run("bash", "-euo", "pipefail", "-c", script, "-", Repo(), commit, dir)
	})
}
