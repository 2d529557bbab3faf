package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// A ListFunc is the List method of any client.
type ListFunc[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

// Cached lists from the API server's watch cache, in one piece. That can be a moment behind, so it is for showing and
// never for deciding a write. Pages may come from etcd, at several times the cost to the server.
func Cached[List runtime.Object](list ListFunc[List]) ListFunc[List] {
	return func(ctx context.Context, options metav1.ListOptions) (List, error) {
		return list(ctx, metav1.ListOptions{LabelSelector: options.LabelSelector, ResourceVersion: "0"})
	}
}

// IsLong says that a list has more than a page. Where that is not known, it is taken to be short.
func (c *Clients) IsLong(ctx context.Context, resource schema.GroupVersionResource, namespace string) bool {
	const page = 500
	first, err := c.Metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && ptr.Deref(first.RemainingItemCount, 0) >= page
}

// A Message is the type of a built-in object, or PartialObjectMetadata for an object of any kind.
type Message[T any] interface {
	*T
	Unmarshal([]byte) error
}

// EachCached is Each with Cached, for a resource of a named group. It decodes each item as it arrives, where a client
// would hold the list three times over: as read, as unwrapped and as decoded.
func EachCached[T any, M Message[T]](
	ctx context.Context, c *Clients, resource schema.GroupVersionResource, namespace, selector string, visit func(M) error,
) error {
	format := runtime.ContentTypeProtobuf
	if _, brief := any(M(nil)).(*metav1.PartialObjectMetadata); brief {
		format += ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	}
	body, err := c.analysis.Get().AbsPath("/apis", resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").
		Resource(resource.Resource).Param("resourceVersion", "0").Param("labelSelector", selector).SetHeader("Accept", format).Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	envelope := bufio.NewReader(body)
	if magic, _ := envelope.ReadString(0); magic != "k8s\x00" {
		return errors.New("the answer is not protobuf")
	}
	var item bytes.Buffer
	// The second field of the envelope is the list, and that of the list is its items.
	return eachSecondField(envelope, func(list io.Reader) error {
		return eachSecondField(bufio.NewReader(list), func(field io.Reader) error {
			item.Reset()
			object := M(new(T))
			if _, err := item.ReadFrom(field); err != nil {
				return err
			}
			if err := object.Unmarshal(item.Bytes()); err != nil {
				return err
			}
			return visit(object)
		})
	})
}

// eachSecondField reads a protobuf message whose fields all have a length.
func eachSecondField(message *bufio.Reader, read func(io.Reader) error) error {
	const second = 2<<3 | uint64(protowire.BytesType)
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		length, lengthErr := binary.ReadUvarint(message)
		if err = cmp.Or(err, lengthErr); err != nil {
			return err
		}
		field := &io.LimitedReader{R: message, N: int64(length)}
		if tag == second {
			err = read(field)
		} else {
			_, err = io.Copy(io.Discard, field)
		}
		if err == nil && field.N != 0 {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
	}
}
