// Mkimage saves or pushes snug's image. Each argument is ARCH=DIR, a folder with the programs for one architecture.
package main

import (
	"context"
	"flag"
	"log"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/snug-dev/snug/test/image"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "dev", "the version of the programs")
	reference := flag.String("name", "", "the image's REPOSITORY:TAG")
	file := flag.String("save", "", "write this archive, of one architecture, instead of pushing")
	flag.Parse()

	var images []v1.Image
	for _, argument := range flag.Args() {
		arch, dir, _ := strings.Cut(argument, "=")
		built, err := image.Snug(dir, arch, *version)
		if err != nil {
			log.Fatal(err)
		}
		images = append(images, built)
	}

	var err error
	switch {
	case *file == "" && len(images) > 0:
		err = image.Push(context.Background(), *reference, images...)
	case len(images) == 1:
		err = image.Save(*file, *reference, images[0])
	default:
		log.Fatal("give one ARCH=DIR to save, or one or more to push")
	}
	if err != nil {
		log.Fatal(err)
	}
}
