package source
import (
 _ "github.com/apache/iceberg-go/catalog/rest"
 _ "github.com/apache/iceberg-go/catalog/hive"
 _ "github.com/apache/iceberg-go/io/gocloud/s3"
 _ "github.com/apache/iceberg-go/io/gocloud/gcs"
)
