package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Beginning returns the URLs that begin with a prefix, up to the next slash: objects, and folders with their slash.
// It never looks into a folder, so a policy can allow it without showing what those hold.
func (s *S3) Beginning(ctx context.Context, prefixURL string) ([]string, error) {
	b, prefix, err := s.locate(ctx, prefixURL)
	if err != nil {
		return nil, err
	}
	var urls []string
	for pages := s3.NewListObjectsV2Paginator(b, &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix, Delimiter: new("/")}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain("listing", prefixURL, err)
		}
		for _, folder := range page.CommonPrefixes {
			urls = append(urls, "s3://"+*b.name+"/"+aws.ToString(folder.Prefix))
		}
		for _, object := range page.Contents {
			urls = append(urls, "s3://"+*b.name+"/"+aws.ToString(object.Key))
		}
	}
	return urls, nil
}
