package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

const referencePage = root + "/docs/reference/cli.md"

var updateReference = flag.Bool("update-reference", false, "write docs/reference/cli.md from the flags in the code")

const referenceIntroduction = `# Commands and flags

<!-- Generated from the help texts in cmd/hooklane. Edit those, and run: go generate ./cmd/hooklane -->

This page lists every command of ` + "`hooklane`" + `, with its flags and their defaults. ` + "`hooklane COMMAND --help`" + ` prints the same.

Each flag is also an environment variable: ` + "`--data-dir` is `HOOKLANE_DATA_DIR`" + `. A command that has ` + "`--config`" + ` also reads
its flags from a YAML file. [Configuration](../operations/configuration.md) explains how the three combine, and how to
write durations, sizes and lists.

| command | what it does |
|---|---|
`

// The generator is a test, so that it is not in the binary that ships.
func TestTheReferenceIsGeneratedFromTheCode(t *testing.T) {
	page := reference(newParser(new(commands)).Model.Leaves(true))
	if *updateReference {
		must(t, os.WriteFile(referencePage, []byte(page), 0o644))
	}
	if readText(t, referencePage) != page {
		t.Error("docs/reference/cli.md is out of date: run go generate ./cmd/hooklane")
	}
}

const flagsHeading = "\n| flag | default | meaning |\n|---|---|---|\n"

func reference(commands []*kong.Node) string {
	var page strings.Builder
	page.WriteString(referenceIntroduction)
	for _, c := range commands {
		fmt.Fprintf(&page, "| [`%s`](#%s) | %s |\n", c.Path(), anchorOf("hooklane "+c.Path()), markdown(c.Help))
	}
	common := clientFlags(commands)
	page.WriteString("\n## Client flags\n\nEvery command that calls the API takes these flags.\n" + flagsHeading + strings.Join(common, ""))
	for _, c := range commands {
		fmt.Fprintf(&page, "\n## hooklane %s\n\n%s", c.Path(), markdown(c.Help))
		var listedAbove []string
		if callsTheAPI(c) {
			page.WriteString(" It takes the [client flags](#client-flags).")
			listedAbove = common
		}
		page.WriteString("\n")
		if c.Detail != "" {
			fmt.Fprintf(&page, "\n%s\n", c.Detail) // kong's indented blocks are Markdown's too
		}
		if len(c.Positional) > 0 {
			page.WriteString("\n| argument | meaning |\n|---|---|\n")
		}
		for _, argument := range c.Positional {
			fmt.Fprintf(&page, "| `%s` | %s |\n", argument.ShortSummary(), markdown(argument.Help))
		}
		page.WriteString(flagTables(c, listedAbove))
	}
	return page.String()
}

func callsTheAPI(command *kong.Node) bool {
	return slices.ContainsFunc(flagsOf(command), func(f *kong.Flag) bool { return f.Name == "api" })
}

func flagsOf(command *kong.Node) []*kong.Flag {
	return slices.DeleteFunc(slices.Concat(command.AllFlags(true)...), func(f *kong.Flag) bool { return f.Name == "help" })
}

// clientFlags returns the rows that all commands which call the API have in common.
func clientFlags(commands []*kong.Node) (rows []string) {
	clients := slices.DeleteFunc(slices.Clone(commands), func(c *kong.Node) bool { return !callsTheAPI(c) })
	for _, f := range flagsOf(clients[0]) {
		lacksIt := func(c *kong.Node) bool { return !strings.Contains(flagTables(c, nil), flagRow(f)) }
		if !slices.ContainsFunc(clients, lacksIt) {
			rows = append(rows, flagRow(f))
		}
	}
	return rows
}

// flagTables returns a table for each group of a command's flags, after one for those in no group.
func flagTables(command *kong.Node, leftOut []string) (tables string) {
	titles, rows := []string{""}, map[string]string{}
	for _, f := range flagsOf(command) {
		title := cmp.Or(f.Group, new(kong.Group)).Title
		if !slices.Contains(titles, title) {
			titles = append(titles, title)
		}
		if !slices.Contains(leftOut, flagRow(f)) {
			rows[title] += flagRow(f)
		}
	}
	for _, title := range titles {
		if title != "" {
			tables += fmt.Sprintf("\n### %s: %s\n", command.Path(), title)
		}
		if rows[title] != "" {
			tables += flagsHeading + rows[title]
		}
	}
	return tables
}

func flagRow(f *kong.Flag) string {
	name, help, byDefault := strings.TrimSpace("--"+f.Name+" "+f.PlaceHolder), markdown(f.Help), ""
	if f.HasDefault {
		byDefault = "`" + f.Default + "`"
	}
	if f.Required {
		byDefault = "required"
	}
	if f.Short != 0 {
		help += fmt.Sprintf(" Short form: `-%c`.", f.Short)
	}
	for _, variable := range f.Envs {
		help += " Also read from `" + variable + "`."
	}
	return fmt.Sprintf("| `%s` | %s | %s |\n", strings.ReplaceAll(name, "|", `\|`), byDefault, help)
}

// markdown keeps a help text from being read as markup.
var markdown = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace
