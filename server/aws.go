package server

import (
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/server/internal/awsproto"
)

func (s *Server) newAWS(l config.Listener) (_ front, err error) {
	f := s.newHTTP(awsproto.Handler{Service: s.service, Logger: s.logger, Insecure: l.Insecure})
	if l.TLS != nil {
		f.tls, err = serverTLS(l.TLS, s.logger)
	}
	return f, err
}
