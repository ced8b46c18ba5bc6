package conns

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

const keyAdvice = "have it issued again with an RSA key of 2,048 to 4,096 bits, or with a P-256 key"

// certificateAdvice tells a server's owner what to change about a certificate that was refused. Go refuses some that
// curl takes, so "it works with curl" needs an answer.
func certificateAdvice(host string, bad *tls.CertificateVerificationError) string {
	chain := bad.UnverifiedCertificates
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](bad.Err); ok {
		return invalidAdvice(invalid, chain[0])
	}
	if _, ok := errors.AsType[x509.HostnameError](bad.Err); ok {
		return nameAdvice(host, chain[0])
	}
	_, critical := errors.AsType[x509.UnhandledCriticalExtension](bad.Err)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](bad.Err)
	// Why a known issuer was passed over is only in the text.
	says := func(s string) bool { return strings.Contains(bad.Err.Error(), s) }
	switch {
	case critical, says("unhandled critical extension"):
		return "a certificate has an unknown extension that is marked critical: have it issued again without that mark"
	case says("insecure algorithm"):
		return "a certificate is signed with SHA-1 or MD5: have it issued again with SHA-256"
	case says("-bit keys are insecure"):
		return "an issuer's key is too short: " + keyAdvice
	case says("cannot sign this kind of certificate"):
		return "the certificate's issuer is not marked as an authority: " +
			"give the issuer's certificate basicConstraints CA:TRUE and keyUsage keyCertSign"
	case !unknown:
		return fmt.Sprintf("the certificate is not valid (%v): have it issued again", bad.Err)
	case bytes.Equal(chain[0].RawIssuer, chain[0].RawSubject):
		return "the certificate is self-signed: install one from a trusted authority, " +
			"or give it as the endpoint's ca_certificate"
	}
	return fmt.Sprintf("the certificate's issuer %q is unknown: serve the full chain with its intermediate "+
		"certificates, and give a private authority as the endpoint's ca_certificate",
		chain[len(chain)-1].Issuer.CommonName)
}

func invalidAdvice(invalid x509.CertificateInvalidError, leaf *x509.Certificate) string {
	which := "the certificate"
	if !invalid.Cert.Equal(leaf) {
		which = fmt.Sprintf("the certificate of the issuer %q", invalid.Cert.Subject.CommonName)
	}
	switch invalid.Reason {
	case x509.Expired:
		if from := invalid.Cert.NotBefore; time.Now().Before(from) {
			return which + " is not valid until " + from.UTC().Format(time.RFC3339)
		}
		return which + " expired at " + invalid.Cert.NotAfter.UTC().Format(time.RFC3339) + ": renew it"
	case x509.IncompatibleUsage, x509.CANotAuthorizedForExtKeyUsage:
		return "the certificate is not for servers: have it issued again with extendedKeyUsage serverAuth"
	case x509.NotAuthorizedToSign:
		return which + " is not marked as an authority: give it basicConstraints CA:TRUE"
	case x509.TooManyIntermediates:
		return "the chain is longer than an issuer's pathlen allows: have the certificate issued by a higher authority"
	case x509.CANotAuthorizedForThisName:
		return "an issuer's name constraints rule out one of the certificate's names: have it issued again without that name"
	default:
		return fmt.Sprintf("%s is not valid (%v): have it issued again", which, invalid)
	}
}

func nameAdvice(host string, leaf *x509.Certificate) string {
	entry := "DNS:" + host
	_, notAddress := netip.ParseAddr(host)
	if notAddress == nil {
		entry = "IP:" + host
	}
	switch {
	case len(leaf.DNSNames)+len(leaf.IPAddresses) == 0:
		return fmt.Sprintf("the certificate is not for %s, since it has only a common name, which no longer counts: "+
			"have it issued again with subjectAltName %s", host, entry)
	case notAddress == nil:
		return fmt.Sprintf("the certificate is not for %s: put one of its names in the URL (it names %q), "+
			"or have it issued again with subjectAltName %s", host, leaf.DNSNames, entry)
	}
	return fmt.Sprintf("the certificate is not for %s: install one that names it (it names %q)", host, leaf.DNSNames)
}
