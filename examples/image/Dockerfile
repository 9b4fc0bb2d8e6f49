FROM busybox:1.37
COPY index.html /www/
USER nobody
CMD ["sh", "-c", "exec httpd -f -p \"$PORT\" -h /www"]
