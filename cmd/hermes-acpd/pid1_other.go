//go:build !linux

package main

func actAsInit() error { return nil }
