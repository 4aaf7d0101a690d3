package actions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"hermes-acpd/protocol"
)

const responseBytes = 16 << 20

// post sends the params to the action's URL. Its errors name only the host, since a URL may hold a key.
func (c *custom) post(ctx context.Context, params protocol.Raw) (protocol.Raw, error) {
	timeout := cmp.Or(c.Timeout, actionTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(limited, http.MethodPost, c.URL, bytes.NewReader(params))
	if err != nil {
		return nil, protocol.KindUnavailable.Errorf("the url of %s is not valid: correct it under actions", c.name)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	status, result, err := exchange(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	service := "the service of " + c.name + " at " + req.URL.Host
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && limited.Err() != nil:
		return nil, protocol.KindTimeout.Errorf("%s did not answer within %v: raise its timeout under actions", service, timeout)
	case err != nil:
		return nil, protocol.KindUnavailable.Errorf("%s cannot be reached (%w): start it, or correct its url", service, err)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		return nil, protocol.KindBusy.Errorf("%s is busy (HTTP %d): try again shortly", service, status)
	case status/100 != 2:
		return nil, protocol.KindModel.Errorf("%s answered HTTP %d %s: check its url and its log", service, status, http.StatusText(status))
	case len(result) > responseBytes:
		return nil, protocol.KindModel.Errorf("%s answered with more than %d bytes: make it send less", service, responseBytes)
	case result.Compact() != nil:
		return nil, protocol.KindModel.Errorf("%s did not answer with JSON: check its url", service)
	}
	if err := validate(c.output, result); err != nil {
		return nil, protocol.KindModel.Errorf("the answer of %s does not fit the output schema: %w", service, err)
	}
	return result, nil
}

// exchange follows no redirect, so that params go only where the user has said.
func exchange(req *http.Request) (status int, body protocol.Raw, err error) {
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, responseBytes+1))
	return resp.StatusCode, body, err
}
