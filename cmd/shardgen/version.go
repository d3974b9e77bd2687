package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/flux-shardgen/shardgen/generator/report"
)

// version is set by the release build.
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version"}
	return a.command(cmd, []report.Format{report.Text, report.JSON}, func(context.Context, []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{currentVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if a.format == report.JSON {
			return json.NewEncoder(a.stdout).Encode(build)
		}
		_, err := fmt.Fprintf(a.stdout, "shardgen %s (%s, %s)\n", build.Version, build.Go, build.Platform)
		return err
	})
}
