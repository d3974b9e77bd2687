package bootstrap

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// checkCommit refuses a file that "git add -A" would leave out of the repository's next commit.
// An optional file is dropped from wanted instead.
func (r *repository) checkCommit(ctx context.Context, wanted files) error {
	names := slices.Sorted(maps.Keys(wanted))
	for _, name := range names {
		for step := name; step != "."; step = path.Dir(step) {
			info, err := os.Lstat(r.onDisk(step))
			if err == nil && info.Mode()&fs.ModeSymlink != 0 || exists(r.onDisk(path.Join(step, ".git"))) {
				return r.refuse(step, "is a link or a submodule, so the commit would not hold the change to it", "put a copy in its place")
			}
		}
	}
	// Only Git knows its user's own rules, and which files it tracks in spite of them.
	git := exec.CommandContext(ctx, "git", "-C", r.top, "check-ignore", "-z", "--stdin")
	git.Stdin = strings.NewReader(strings.Join(names, "\x00"))
	ignored, _ := git.Output() // it fails if it ignores none, and outside a clone
	for name := range strings.SplitSeq(string(ignored), "\x00") {
		if wanted[name] != nil && !isOptional(name) {
			return r.refuse(name, "Git ignores this file, so the commit would lack it", `let it in; "git check-ignore -v" names the rule`)
		}
		delete(wanted, name)
	}
	return nil
}

// ignoredByGit returns the files and whole folders that are on disk, and in no commit.
func (r *repository) ignoredByGit(ctx context.Context) map[string]bool {
	git := exec.CommandContext(ctx, "git", "-C", r.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	names, _ := git.Output() // it fails outside a clone
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		ignored[path.Clean(name)] = true
	}
	return ignored
}

// isOptional is true of the editor's schema and of the dashboard, which no run needs.
func isOptional(name string) bool { return path.Ext(name) == ".json" }
