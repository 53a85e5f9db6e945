// ech serve FOLDER: two HTTPS front ends with keys for ECH, under the public name public.example.test. On port
// 4444 it decrypts a hello whatever name is outside, and on 4445 only under the public name. It prints the name
// that each handshake is for, and writes its ECHConfigList to FOLDER/ech.
//
// ech ask ADDRESS FILE NAME: shakes hands for NAME, hidden by real ECH under the configs in FILE.
package main

import (
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

const publicName = "public.example.test"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func vector(data []byte) []byte {
	return append([]byte{byte(len(data) >> 8), byte(len(data))}, data...)
}

func makeConfig(key *ecdh.PrivateKey) []byte {
	contents := append([]byte{7, 0, 0x20}, vector(key.PublicKey().Bytes())...)
	contents = append(contents, vector([]byte{0, 1, 0, 3, 0, 1, 0, 1})...)
	contents = append(append(contents, 0, byte(len(publicName))), publicName+"\x00\x00"...)
	return append([]byte{0xfe, 0x0d}, vector(contents)...)
}

func serve(folder string) {
	key, wrongKey := must(ecdh.X25519().GenerateKey(rand.Reader)), must(ecdh.X25519().GenerateKey(rand.Reader))
	certificate := must(tls.LoadX509KeyPair(folder+"/certificate.pem", folder+"/key.pem"))
	for address, checksName := range map[string]bool{":4444": false, ":4445": true} {
		settings := &tls.Config{
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				fmt.Println("hello for", hello.ServerName)
				return &certificate, nil
			},
			GetEncryptedClientHelloKeys: func(hello *tls.ClientHelloInfo) ([]tls.EncryptedClientHelloKey, error) {
				private := key
				if checksName && hello.ServerName != publicName {
					private = wrongKey
				}
				return []tls.EncryptedClientHelloKey{{Config: makeConfig(key), PrivateKey: private.Bytes(), SendAsRetry: true}}, nil
			},
		}
		server := http.Server{Handler: http.FileServer(http.Dir(folder + "/web")), ErrorLog: log.New(io.Discard, "", 0)}
		go server.Serve(tls.NewListener(must(net.Listen("tcp", address)), settings))
	}
	must(0, os.WriteFile(folder+"/ech", vector(makeConfig(key)), 0o644))
	fmt.Println("ready")
	select {}
}

func main() {
	if os.Args[1] == "serve" {
		serve(os.Args[2])
	}
	connection, err := tls.Dial("tcp", os.Args[2], &tls.Config{
		ServerName: os.Args[4], EncryptedClientHelloConfigList: must(os.ReadFile(os.Args[3])), InsecureSkipVerify: true})
	fmt.Println(err == nil && connection.ConnectionState().ECHAccepted)
}
