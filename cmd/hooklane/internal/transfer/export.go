// Package transfer moves endpoints between JSON Lines and a running API.
package transfer

import (
	"bufio"
	"context"
	"io"

	"hooklane/cmd/hooklane/internal/client"
)

// Export writes every endpoint, and calls wrote after each row.
func Export(ctx context.Context, api *client.Client, to io.Writer, wrote func()) error {
	out := bufio.NewWriter(to)
	for row, err := range api.Rows(ctx, "/v1/endpoint_export", nil) {
		if err == nil {
			_, err = out.WriteString(client.PrintableJSON(row.Raw) + "\n")
		}
		if err != nil {
			_ = out.Flush() // ends on a whole line; the first error matters
			return err
		}
		wrote()
	}
	return out.Flush()
}
