//go:build !linux

package rig

func mountDisk(string, int64) (unmount func() error, err error) { return nil, ErrNoDisk }
