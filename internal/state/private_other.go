//go:build !unix

package state

// makePrivate relies on the folder's inheriting the rights of the user's profile.
func makePrivate(string) error { return nil }
