package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

	"github.com/previewbot/previewbot/internal/signin"
)

// secretNameKey derives the key for the names of previews' own secrets.
func secretNameKey(appKey string) ([]byte, error) {
	return signin.DeriveKey([]byte(appKey), "previewbot secret names 1", sha256.Size)
}

// generateSecret returns 64 random hex digits.
func generateSecret() string {
	var value [32]byte
	_, _ = rand.Read(value[:]) // It never fails.
	return hex.EncodeToString(value[:])
}
