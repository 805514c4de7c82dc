package main

import (
	"context"
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"

	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

// A peer is gRPC with default options and no work behind it: its UnwrapKey
// answers with an empty message, and its Encrypt echoes.
type peer struct {
	pb.UnimplementedKeyServiceServer
	pb.UnimplementedStreamServiceServer
}

func servePeer(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	pb.RegisterKeyServiceServer(server, peer{})
	pb.RegisterStreamServiceServer(server, peer{})
	return server.Serve(listener)
}

func (peer) UnwrapKey(context.Context, *pb.UnwrapKeyRequest) (*pb.UnwrapKeyResponse, error) {
	return &pb.UnwrapKeyResponse{}, nil
}

func (peer) Encrypt(stream pb.StreamService_EncryptServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = stream.Send(&pb.EncryptResponse{Part: &pb.EncryptResponse_Data{Data: req.GetData()}})
		}
		if err != nil {
			return err
		}
	}
}
