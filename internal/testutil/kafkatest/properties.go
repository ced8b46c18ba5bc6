package kafkatest

const properties = `
process.roles=broker,controller
node.id=1
log.dirs=$DIR/data
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$CONTROLLER
inter.broker.listener.name=PLAIN
listeners=PLAIN://$PLAIN,TLS://$TLS,MUTUAL://$MUTUAL,SASL://$SASL,BARE://$BARE,CONTROLLER://$CONTROLLER
advertised.listeners=PLAIN://$PLAIN,TLS://$TLS,MUTUAL://$MUTUAL,SASL://$SASL,BARE://$BARE
listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL,BARE:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location=$DIR/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location=$DIR/authority.pem
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
listener.name.mutual.ssl.client.auth=required

sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_$USER="$PASSWORD";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.bare.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.bare.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;

authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS

auto.create.topics.enable=false
num.network.threads=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
log.cleaner.dedupe.buffer.size=16777216
log.cleaner.backoff.ms=200
log.index.size.max.bytes=1048576
# A busy machine must not make the only broker miss its own controller.
broker.session.timeout.ms=60000
`
