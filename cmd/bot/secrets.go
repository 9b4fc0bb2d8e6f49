package main

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"

	pemkey "github.com/golang-jwt/jwt/v4"
)

// secretNameKey derives the key for the names of previews' own secrets. Every way of writing one App key gives the
// same result.
func secretNameKey(appKey string) ([]byte, error) {
	parsed, err := pemkey.ParseRSAPrivateKeyFromPEM([]byte(appKey))
	if err != nil {
		return nil, errors.New("the App's private key is not an RSA key in PEM form")
	}
	return hkdf.Key(sha256.New, x509.MarshalPKCS1PrivateKey(parsed), nil, "previewbot secret names 1", sha256.Size)
}

// generateSecret returns 64 random hex digits.
func generateSecret() string {
	var value [32]byte
	_, _ = rand.Read(value[:]) // It never fails.
	return hex.EncodeToString(value[:])
}
