// Which prints the path of each pinned tool that it is given, fetching it first if need be.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/snug-dev/snug/test/tools"
)

func main() {
	log.SetFlags(0)
	for _, name := range os.Args[1:] {
		path, err := tools.Path(name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
