package main

import "hooklane/cmd/hooklane/internal/cli"

type endpointCommands struct{ cli.Endpoints }
