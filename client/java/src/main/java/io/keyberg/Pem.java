package io.keyberg;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.google.common.primitives.Bytes;
import java.io.ByteArrayInputStream;
import java.security.GeneralSecurityException;
import java.security.KeyException;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.Signature;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads certificates and private keys. */
final class Pem {
  /** A certificate with its intermediates, and its key. */
  record Identity(List<X509Certificate> chain, PrivateKey key) {
    @Override
    public String toString() {
      return chain.get(0).getSubjectX500Principal().toString();
    }
  }

  private static final Pattern CERTIFICATE = block("CERTIFICATE");
  private static final Pattern KEY = block("(?<legacy>RSA |EC )?PRIVATE KEY");

  private Pem() {}

  private static Pattern block(String label) {
    return Pattern.compile("-----BEGIN " + label + "-----(?<body>[A-Za-z0-9+/=\\s]+)-----END ");
  }

  private static byte[] body(Matcher block) throws GeneralSecurityException {
    try {
      return Base64.getMimeDecoder().decode(block.group("body"));
    } catch (IllegalArgumentException e) {
      throw new GeneralSecurityException("a PEM block is not base64");
    }
  }

  static List<X509Certificate> certificates(byte[] pem) throws GeneralSecurityException {
    String text = new String(pem, US_ASCII);
    CertificateFactory factory = CertificateFactory.getInstance("X.509");
    List<X509Certificate> found = new ArrayList<>();
    int end = 0;
    for (Matcher block = CERTIFICATE.matcher(text); block.find(); end = block.end()) {
      found.add(
          (X509Certificate) factory.generateCertificate(new ByteArrayInputStream(body(block))));
    }
    if (found.isEmpty() || text.indexOf("-----BEGIN CERTIFICATE", end) >= 0) {
      throw new CertificateException("a certificate in PEM is missing or cut short");
    }
    return found;
  }

  static Identity identity(byte[] certPem, byte[] keyPem) throws GeneralSecurityException {
    List<X509Certificate> chain = certificates(certPem);
    PublicKey publicKey = chain.get(0).getPublicKey();
    Matcher block = KEY.matcher(new String(keyPem, US_ASCII));
    if (!block.find()) {
      throw new KeyException("there is no unencrypted private key in PEM");
    }
    byte[] der = block.group("legacy") == null ? body(block) : toPkcs8(body(block), publicKey);
    PrivateKey key;
    try {
      key =
          KeyFactory.getInstance(publicKey.getAlgorithm())
              .generatePrivate(new PKCS8EncodedKeySpec(der));
    } catch (InvalidKeySpecException e) {
      throw new KeyException("the key is damaged or does not match the certificate");
    }
    if (!match(key, publicKey)) {
      throw new KeyException("the key does not match the certificate");
    }
    return new Identity(chain, key);
  }

  private static boolean match(PrivateKey key, PublicKey publicKey)
      throws GeneralSecurityException {
    Signature signature =
        Signature.getInstance(
            switch (key.getAlgorithm()) {
              case "RSA" -> "SHA256withRSA";
              case "EC" -> "SHA256withECDSA";
              default -> key.getAlgorithm();
            });
    signature.initSign(key);
    signature.update(publicKey.getEncoded());
    byte[] signed = signature.sign();
    signature.initVerify(publicKey);
    signature.update(publicKey.getEncoded());
    return signature.verify(signed);
  }

  /**
   * Converts a PKCS#1 or SEC 1 key. PKCS#8 is the same bytes after a version and an algorithm
   * identifier, and the public key's encoding begins with that identifier.
   */
  private static byte[] toPkcs8(byte[] key, PublicKey publicKey) {
    byte[] info = publicKey.getEncoded();
    int start = 2 + (info[1] < 0 ? info[1] & 0x7f : 0);
    byte[] algorithm = Arrays.copyOfRange(info, start, start + 2 + (info[start + 1] & 0x7f));
    byte[] version = {2, 1, 0};
    return der(0x30, Bytes.concat(version, algorithm, der(0x04, key)));
  }

  private static byte[] der(int tag, byte[] content) {
    int n = content.length;
    byte[] length =
        n < 0x80
            ? new byte[] {(byte) n}
            : n < 0x100
                ? new byte[] {(byte) 0x81, (byte) n}
                : new byte[] {(byte) 0x82, (byte) (n >> 8), (byte) n};
    return Bytes.concat(new byte[] {(byte) tag}, length, content);
  }
}
