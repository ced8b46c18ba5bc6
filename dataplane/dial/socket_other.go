//go:build !linux

package dial

func choosePortLate(int) error { return nil }
